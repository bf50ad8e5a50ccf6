"""What people paste. It is only ever parsed: nothing in it is run, and no file that it names is opened."""
