"""Trying every failure of a saga, judging each run, and reporting which undo is wrong."""

from nbsaga._checker.checking import check, check_async
from nbsaga._checker.report.finding import Finding
from nbsaga._checker.report.report import Report
from nbsaga._checker.sampling import sample

__all__ = ["Finding", "Report", "check", "check_async", "sample"]
