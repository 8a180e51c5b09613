install(FILES dielb-ready@.service DESTINATION ${DIELB_UNIT_DIR})
install(FILES bird.conf keepalived.conf DESTINATION ${CMAKE_INSTALL_DATADIR}/dielb/cluster)
