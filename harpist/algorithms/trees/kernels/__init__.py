"""The compiled parts of the trees. They share helpers, and so one folder of the cache."""
