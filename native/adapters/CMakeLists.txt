target_sources(gpulane_adapters PRIVATE choose.cpp survey.cpp)
set_property(SOURCE choose.cpp TARGET_DIRECTORY gpulane_adapters
             PROPERTY COMPILE_DEFINITIONS GPULANE_LINUX=$<PLATFORM_ID:Linux>)
