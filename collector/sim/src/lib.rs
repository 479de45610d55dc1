//! A fabric that misbehaves on request, served over the real protocols.
