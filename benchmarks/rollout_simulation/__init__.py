"""Seeded rollouts through the real counting and decision code, on simulated traffic.

python -m benchmarks.rollout_simulation [ROLLOUTS_A_ROW] [--only TABLE]
"""
