"""Analyses a cell, and captures and restores what it did."""
