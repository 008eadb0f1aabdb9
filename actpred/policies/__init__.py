"""The networks' shared parts, ACT, the VLA and the .pt file. The default policy is in `actpred.model`."""
