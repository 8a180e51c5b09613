dielb_module(ctl USES doctor profile control report probe topology host config base
             PACKAGES ncursesw LIBRARIES m)
add_executable(dielbctl main.c)
target_link_libraries(dielbctl dielb_ctl)
install(TARGETS dielbctl DESTINATION ${CMAKE_INSTALL_SBINDIR})
