"""Noticing a sender who edits a stopped text again and again until it passes. See docs/serving.md."""

from plugat_service.serving.probing.chains import Verdict
from plugat_service.serving.probing.detector import ProbingDetector

__all__ = ["ProbingDetector", "Verdict"]
