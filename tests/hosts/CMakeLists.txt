# Jobs across network namespaces, or without root across hosts that this machine poses as.
add_executable(hosts_member member.cpp ../support/folder_store.cpp)
target_include_directories(hosts_member PRIVATE ..)
target_link_libraries(hosts_member PRIVATE peerloom_group)

file(GLOB scripts CONFIGURE_DEPENDS *_test.py)
foreach(script IN LISTS scripts)
  string(REGEX REPLACE "^.*/(.*)_test.py$" "hosts.\\1" name ${script})
  peerloom_add_script_test(${name} project/run_module.py ${script} ${results}/${name}.xml)
endforeach()
