//! The default edge is invisible to a correct app.
