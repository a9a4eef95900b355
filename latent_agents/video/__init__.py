"""Drawing plans: GL set-up, overlays, streaming video and plots."""
