"""How a fix changes a request, and the fixes that several rules share."""
