"""The team journal, in PostgreSQL. Only this package imports psycopg and fsspec."""
