//! Rules and what they come to.
