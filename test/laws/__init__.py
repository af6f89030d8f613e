"""Random histories of one table, checked against models that share no logic with the extension.

    strategies   what is drawn: options, events and DDL
    *_model      what the laws allow, in memory
    *table       the same table in the server, through the public SQL interface
    messages     a change feed's events, and their payloads
    *machine     the steps, which drive both and compare them

A new option is a field of Options, a line of its strategy, and a line in table.py. A new step is a rule.
"""
