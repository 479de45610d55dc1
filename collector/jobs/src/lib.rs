//! The jobs that ran, the part of the fabric that each used, and the incidents that touch it.
