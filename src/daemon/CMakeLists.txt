dielb_module(daemon USES base config control dataplane host policy probe report topology
             PACKAGES libmicrohttpd libsystemd LIBRARIES ev)
add_executable(dielbd main.c)
target_link_libraries(dielbd dielb_daemon)
install(TARGETS dielbd DESTINATION ${CMAKE_INSTALL_SBINDIR})
