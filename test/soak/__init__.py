"""A warehouse that is loaded, altered and crashed all at once, for test_soak_crashes.py.

warehouse.py has its tables, actors.py what is done to them, and oracle.py what must hold afterwards.
"""
