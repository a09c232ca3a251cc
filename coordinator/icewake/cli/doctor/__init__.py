"""`icewake doctor`. It creates and writes nothing, and a part that is broken or silent delays no other check."""
