"""Speech encoders of several families behind one interface, for models that put their own head on one."""
