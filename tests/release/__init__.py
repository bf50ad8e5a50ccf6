"""Checks of what is shipped: the image, the deployment files and the installed package. `scripts/check-release`."""
