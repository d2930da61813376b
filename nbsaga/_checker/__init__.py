"""Trying every failure of a saga, judging each run, and reporting which undo is wrong."""
