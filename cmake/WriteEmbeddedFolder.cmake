# The build step of hpclaunch_embed_folder.
file(READ ${folder}/${name}.list paths)
string(STRIP "${paths}" paths)
set(code "#include \"embedded/${name}.hpp\"\n")
string(APPEND code "std::vector<std::pair<std::string_view, std::string_view>>\n"
  "hpclaunch::embedded::${name}() {\nreturn {\n")
foreach(path IN LISTS paths)
  file(READ ${source}/${path} content)
  string(APPEND code "{\"${path}\", R\"hpclaunch_text(${content})hpclaunch_text\"},\n")
endforeach()
file(WRITE ${folder}/${name}.cpp "${code}};\n}\n")
