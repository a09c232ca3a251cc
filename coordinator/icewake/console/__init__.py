"""The web console: the files in `static/`, which need no build step, and the routes that give it figures in bulk.

Those routes only read. Every button of the console sends SQL, so it has exactly the rights and the audit of SQL.
"""
