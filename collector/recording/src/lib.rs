//! Files: recordings, counter files, cabling files and exports.
