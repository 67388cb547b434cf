# cmake -DFILES=a;b -DOUTPUT=page.cc -P embed.cmake: defines PageFile of page.h.
set(cases "")
foreach(path ${FILES})
  get_filename_component(name ${path} NAME)
  file(SIZE ${path} size)
  file(READ ${path} hex HEX)
  string(REGEX REPLACE ".." "\\\\x\\0" text "${hex}")
  string(APPEND cases "  if (name == \"${name}\") return std::string_view(\"${text}\", ${size});\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"brokers/http/inspector/page.h\"

std::optional<std::string_view> mirrorbus::http::PageFile(std::string_view name) {
${cases}  return std::nullopt;
}
")
