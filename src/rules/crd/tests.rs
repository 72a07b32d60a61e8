//! Objects and what their schemas make of them.
