"""The GPU back end: OpenGL compute shaders in a headless EGL context."""
