"""All that knows how earlier releases stored things. It runs once, at loading.

The rest of Harpist sees only today's format. Each module here serves one kind of stored thing.
"""
