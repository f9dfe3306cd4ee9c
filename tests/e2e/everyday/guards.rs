//! A request that would hurt a running app as a side effect is refused.
