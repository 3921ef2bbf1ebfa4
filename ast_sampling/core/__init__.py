"""The contracts: simulator, reward, disturbance, problem, paths and errors."""
