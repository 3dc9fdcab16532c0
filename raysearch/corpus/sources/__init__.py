"""Reads tables and folders."""
