"""A rewriter of Spark's plans for Sail, which takes only what tests prove to be Spark's answer.

DataFrame calls (frames.py) and SQL text (parser.py, queries.py) become the same trees (syntax.py).
Their names and types are resolved as Spark resolves them (relations.py, expressions.py), and each
call must match a row of one table (table.py). Sail then gets one SQL query, in which every column
has a name of its own and every conversion is spelled out.
"""
