//! An application, in the one form that both OAM dialects are read into.
