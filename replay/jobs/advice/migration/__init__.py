"""The psql script that carries out the advice on columns, and what it will cost."""
