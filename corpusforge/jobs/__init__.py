"""Running pure jobs on threads, processes or Ray, within a budget of memory."""
