"""The HTTP API. Each route is declared once, and both the gateway and the OpenAPI document come from that."""
