// The service's sentences name the fields of a request. The page's readers see a form.

const REWORDINGS = [
  [/\bz: Input should be "auto" or /g, "Leave z empty, or enter "],
  [/\b(crystal|space)_(system|group)\b/g, "the $1 $2"],
  [/\bsend\b/g, "enter"],
  [/(?<=\b[PABCFIR][\w/-]*[2346])_([1-5])/g, (_, screw) => "₀₁₂₃₄₅"[screw]],
];

export function forPeople(sentence) {
  return REWORDINGS.reduce((text, [pattern, words]) => text.replace(pattern, words), sentence);
}
