"""The sandbox on bubblewrap and overlayfs."""
