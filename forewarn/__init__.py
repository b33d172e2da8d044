"""The command line and the demo. They only connect the other packages."""
