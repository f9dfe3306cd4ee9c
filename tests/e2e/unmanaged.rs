//! Services that the platform does not manage.
