# What is installed beside the programs and man pages. Nothing goes to /etc.
set(DIELB_UNIT_DIR lib/systemd/system CACHE STRING "Where systemd units go")

file(GLOB units CONFIGURE_DEPENDS *.service *.slice *.target)
install(FILES ${units} DESTINATION ${DIELB_UNIT_DIR})
install(FILES dielb.sysusers DESTINATION lib/sysusers.d RENAME dielb.conf)
install(FILES dielbctl.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions
        RENAME dielbctl)
install(FILES dielb.yaml alerts.yml dashboard.json DESTINATION ${CMAKE_INSTALL_DATADIR}/dielb)

file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/README.md)
install(FILES ${pages} DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs DESTINATION ${CMAKE_INSTALL_DOCDIR})
add_subdirectory(cluster)
