"""One file a command: parse, call, print. Heavy libraries are imported only once a command runs."""
