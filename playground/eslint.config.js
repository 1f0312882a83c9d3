import js from "@eslint/js";
import globals from "globals";

const markup = "/^(innerHTML|outerHTML|insertAdjacentHTML)$/";

export default [
  { ignores: ["dist"] },
  js.configs.recommended,
  {
    languageOptions: { globals: globals.browser },
    rules: {
      eqeqeq: "error",
      "max-lines": ["error", 500],
      "no-restricted-syntax": [
        "error",
        { selector: `MemberExpression[property.name=${markup}]`, message: "Text must stay text." },
      ],
      "no-shadow": "error",
      "no-var": "error",
      "prefer-const": ["error", { destructuring: "all" }],
    },
  },
  { files: ["browser/**", "split.js"], languageOptions: { globals: globals.node } },
];
