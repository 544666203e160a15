"""Boosted trees and random forests, on one grower."""
