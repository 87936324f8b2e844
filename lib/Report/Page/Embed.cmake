# cmake -DSCRIPTS=a.js,b.js -DOUTPUT=Page.cpp -P Embed.cmake
#
# Writes page.html, with its style and scripts inside it, as a C++ string.

file(READ "${CMAKE_CURRENT_LIST_DIR}/page.html" page)
file(READ "${CMAKE_CURRENT_LIST_DIR}/page.css" style)
string(REPLACE "," ";" names "${SCRIPTS}")
foreach(name IN LISTS names)
  file(READ "${CMAKE_CURRENT_LIST_DIR}/${name}" part)
  string(APPEND script "\n${part}")
endforeach()
string(REPLACE "{{style}}" "\n${style}" page "${page}")
string(REPLACE "{{script}}" "${script}" page "${page}")
file(WRITE "${OUTPUT}"
     "namespace serrate::report {\n"
     "extern const char pageTemplate[] = R\"page(${page})page\";\n"
     "} // namespace serrate::report\n")
