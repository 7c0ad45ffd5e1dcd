"""Durable orders through two gateways on PostgreSQL, while every kind of process is killed."""
