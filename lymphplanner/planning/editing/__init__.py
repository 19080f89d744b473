"""Commands that edit structures and images, and the mask operations behind the editing tools."""
