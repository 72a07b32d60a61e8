//! The API server, reached through a kubeconfig.
