# Compiles the engine's sources apart, so that a planted fault rebuilds only its own file.
cmake_language(DEFER CALL set_target_properties plait_engine PROPERTIES UNITY_BUILD OFF)
