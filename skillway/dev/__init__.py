"""What only `skillway dev` needs: a private Consul, and skills that reload on save."""
