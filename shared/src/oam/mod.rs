//! Reads OAM Applications.
