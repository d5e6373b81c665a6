"""The detectors in PyTorch. Never imported by the daemon."""
